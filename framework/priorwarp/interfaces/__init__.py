"""The abstract kinds of component that plugins implement."""
