/* Finds QEMU's keyboard and pointer among the guest's input devices. */
#ifndef ESQ_AGENT_DESKTOP_DEVICES_H
#define ESQ_AGENT_DESKTOP_DEVICES_H

#define KEYBOARD_NAME "QEMU Virtio Keyboard"
#define POINTER_NAME "QEMU Virtio Tablet"

/* Such as /dev/input/event1, for the caller to free. NULL, with a message, if there is none. */
char *input_device_path(const char *name);

#endif
