"""The exact matrix profile: series -> blocks -> tiles -> best matches."""
