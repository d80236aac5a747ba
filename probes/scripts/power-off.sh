#!/bin/sh
# The user data of a launch probe. spotlevel ends the instance within seconds of launching it. If spotlevel has
# died meanwhile, this ends it instead: the launch template turns a power-off into a termination.
shutdown -h now || poweroff -f
