/*
 * Presses keys and moves the pointer from inside the guest. Events that QEMU sent would be dropped
 * whenever a slow guest fell behind, and the host could not tell.
 */
#include <fcntl.h>
#include <linux/input.h>
#include <stdio.h>

#include "agent/desktop/devices.h"
#include "agent/desktop/readers.h"
#include "agent/desktop/tasks.h"
#include "mux/input.h"

struct device {
	const char *name;
	int fd; /* -1 until it is needed */
	struct readers readers;
	struct input_event events[INPUT_QUEUE_EVENTS];
	size_t count;
};

/* Its readers may still be behind with what an earlier task wrote before it gave up. */
static bool open_device(struct device *device)
{
	AUTO(free) char *path = input_device_path(device->name);

	if (!path)
		return false;
	device->readers = readers_find(path);
	device->fd = open(path, O_WRONLY | O_CLOEXEC);
	if (device->fd < 0)
		perror(path);
	return device->fd >= 0 && readers_wait(&device->readers);
}

static bool flush(struct device *device)
{
	size_t len = device->count * sizeof(*device->events);

	device->count = 0;
	if (!len || write(device->fd, device->events, len) == (ssize_t)len)
		return true;
	perror(device->name);
	return false;
}

static bool gather(struct device *device, const struct input_step *step)
{
	if ((device->fd < 0 && !open_device(device)) ||
	    (device->count == ARRAY_SIZE(device->events) && !flush(device)))
		return false;
	device->events[device->count++] = (struct input_event){
		.type = step->type,
		.code = step->code,
		.value = step->value,
	};
	return true;
}

static bool play(struct device *keyboard, struct device *pointer, const struct input_step *step)
{
	if (step->kind == STEP_KEYBOARD)
		return flush(pointer) && gather(keyboard, step);
	if (step->kind == STEP_POINTER)
		return flush(keyboard) && gather(pointer, step);
	if (!flush(keyboard) || !flush(pointer))
		return false;
	if (step->kind == STEP_PAUSE)
		return usleep((useconds_t)step->value * 1000) == 0;
	return readers_wait(&keyboard->readers) && readers_wait(&pointer->readers);
}

/* Or a key or a button would stay down. Linux ignores the release of one that is up. */
static int let_go(struct device *keyboard, struct device *pointer)
{
	struct input_step step;

	while (fread(&step, sizeof(step), 1, stdin) == 1) {
		struct device *device = step.kind == STEP_KEYBOARD ? keyboard : pointer;

		if (step.type == EV_KEY && !step.value && device->fd >= 0 &&
		    gather(device, &step) && gather(device, &(struct input_step){ .type = EV_SYN }))
			flush(device);
	}
	return 1;
}

int input_task(int argc, char **argv)
{
	static struct device keyboard = { KEYBOARD_NAME, -1 }, pointer = { POINTER_NAME, -1 };
	struct input_step step;

	(void)argc;
	(void)argv;
	while (fread(&step, sizeof(step), 1, stdin) == 1)
		if (!play(&keyboard, &pointer, &step))
			return let_go(&keyboard, &pointer);
	return 0;
}
