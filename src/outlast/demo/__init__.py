"""`outlast demo`: a scripted model drives the real host through a real kill."""
