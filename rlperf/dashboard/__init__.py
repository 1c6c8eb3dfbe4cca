"""Result files to a static site. It needs only asv and the standard library."""
