"""Talking to models: endpoints, the three wire protocols, retries and prices."""
