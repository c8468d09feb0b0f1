"""What every task needs to know about a light field."""
