"""What a review is made of, apart from running it: the draft, the reviewer's prompt, its verdict, and who sees what."""
