"""The methods for y = Hx + n."""
