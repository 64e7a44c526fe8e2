"""Tells the user when something happens: a row matches an alert's filter, or a chosen job starts or ends."""
