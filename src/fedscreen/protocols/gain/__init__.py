"""Forward selection, scores and their AUC, all on shares."""
