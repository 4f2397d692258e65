"""The with, decorator and by-hand API, and the recorder that every producer feeds."""
