"""The user's folder: what it held after each change, who made the change, and how to go back."""
