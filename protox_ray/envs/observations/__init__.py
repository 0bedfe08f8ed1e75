"""What an environment shows: features and their names, pictures, views and history."""
