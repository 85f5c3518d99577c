"""Applies the schemas, patterns and YAML that tenants write, within limits."""
