"""New views from a list of source views at any positions; restoration and rendering use it."""
