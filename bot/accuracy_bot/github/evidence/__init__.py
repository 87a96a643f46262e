"""What has been measured on a commit, and what it is judged against."""
