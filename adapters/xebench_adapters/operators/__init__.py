"""What a person drives the robot with."""
