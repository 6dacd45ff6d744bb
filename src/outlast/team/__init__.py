"""Sessions working together: presence, mail, timers, delegates and peers."""
