"""The built-in checks, reporters and pool adapters."""
