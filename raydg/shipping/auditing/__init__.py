"""`raydg audit`: wrong labels and near copies among a search's images."""
