"""Robot arms and their kinematics."""
