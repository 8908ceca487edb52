"""Other tools' results: a module for each, which finds its files and reads its formats."""
