# Quotes documents and calls no provider. An overlay replaces this file; see docs/configuration.md.
default: extractive
