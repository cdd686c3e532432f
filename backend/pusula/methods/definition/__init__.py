"""What an engineer registers: experiments and online metrics, and the rules for changing them."""
