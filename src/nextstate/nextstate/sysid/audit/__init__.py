"""Whether a log can be this robot's as it is read, and if not, which usual mistake explains it.

A sample of the commands is fitted with the description plus an ordinary reality gap, and then again
with each mistake undone, up to five at once. The log is refused only if such a reading is far more
probable, and explains the commands well. It is another robot's if joints lie past their stops, or
if only bodies unlike the description's explain it. The cost does not grow with the log's length.

Blind spots, besides those in docs/logs.md:

- A random torque as large as the commands hides most mistakes.
- Torque constants assume the description's masses, so a payload makes them too small.
- On a servo, gravity that is counted twice can pass for heavier links and a stiffer servo.
- A robot of the same build with similar masses passes for this one.
- Where an encoder's sign cannot be told from a command's, as on a vertical first joint, the
  command is blamed.
"""
