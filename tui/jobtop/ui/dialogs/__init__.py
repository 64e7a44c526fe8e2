"""The boxes that open over a screen: `base.Dialog` shows text, and `prompt.Prompt` asks for a line of it."""
