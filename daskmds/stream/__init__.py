"""Binary streams: Burt tables by frame, a reference MCA, and a test that names what changed."""
