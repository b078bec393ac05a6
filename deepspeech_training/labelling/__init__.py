"""`label`: untranscribed recordings to clips whose transcripts a model has written."""
