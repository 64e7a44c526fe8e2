"""The terminal: its input, its output and its modes. All use of Textual's private API is here.

It imports nothing else of `ui`. A test checks that each private name exists in Textual, and for that an object whose
private attribute is used must be `self`, or an annotated parameter or variable.
"""
