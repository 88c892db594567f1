"""The engine: hide entries like the wanted ones, score estimators there, blend them and size the band."""
