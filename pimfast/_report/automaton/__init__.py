"""The flat automaton of a region, and its drawing."""
