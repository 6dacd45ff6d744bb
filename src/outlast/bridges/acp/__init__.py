"""`outlast acp`: an editor drives Outlast's own agent."""
