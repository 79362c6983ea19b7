"""The layouts in which people keep data. `recognize` tells them apart; each gives arrays or a list of pictures."""
