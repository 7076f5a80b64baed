"""What happens between a launch and a page: above all for those who launch by double click."""
