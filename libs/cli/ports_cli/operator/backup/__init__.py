"""A backup holds rows only. A restore gets the schema from the migrations, so owners, grants and policies are exact."""
