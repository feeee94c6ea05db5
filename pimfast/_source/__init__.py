"""Reading a host program's C or C++ source for formulas that runs may then bear out."""
