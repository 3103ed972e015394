"""The epoch front end, for graphs that users build themselves: TrainLoop and Trainer."""
