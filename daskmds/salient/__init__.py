"""From a profile to a map: MDL selection of subsequences, then MDS."""
