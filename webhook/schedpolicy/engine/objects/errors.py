"""What reading a malformed object raises, and how to say so."""

UNREADABLE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def explain(error: Exception) -> str:
    """Puts one of `UNREADABLE` into words."""
    if isinstance(error, KeyError):
        return f"the field {error.args[0]} is missing"
    if isinstance(error, RecursionError):
        return "a value is nested too deeply"
    return str(error) if isinstance(error, ValueError) else f"a field has the wrong type ({error})"
