"""What the engines of database servers share."""
