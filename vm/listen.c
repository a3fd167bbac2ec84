/* Ports on the guest's loopback whose connections come to the host, or from it. */
#include "mux/protocol.h"
#include "mux/record.h"
#include "util/clock.h"
#include "util/files.h"
#include "vm/vm_private.h"

#define ANSWER_TIMEOUT_MS 30000

static bool read_answer(int stream, uint16_t port, struct err *err)
{
	int64_t deadline = now_ms() + ANSWER_TIMEOUT_MS;
	char answer[256];
	size_t len = 0;
	struct record record;

	while (record_parse(answer, len, sizeof(answer), &record) != PARSE_OK) {
		ssize_t count = len < sizeof(answer) && wait_fd(stream, POLLIN, deadline)
					? read(stream, answer + len, sizeof(answer) - len)
					: 0;

		if (count <= 0)
			return err_set(err, ERR_FAILED, "the guest did not open port %u", port);
		len += (size_t)count;
	}
	return record.type == RECORD_STARTED ||
	       err_sys(err, (int)MIN(record_number(&record, TAG_ERRNO), 4095),
		       "cannot listen on port %u in the guest", port);
}

static int ask_guest(struct vm *vm, enum record_type type, uint32_t address, uint16_t port,
		     struct err *err)
{
	AUTO(buf_release) struct buf service = { 0 };
	size_t start = record_begin(&service, type);
	int stream;

	record_add_number(&service, TAG_ADDRESS, address);
	record_add_number(&service, TAG_PORT, port);
	record_end(&service, start);
	pthread_rwlock_rdlock(&vm->machine_lock);
	bool opened = link_open(vm->machine->link, &service, NULL, &stream, 1, err);
	pthread_rwlock_unlock(&vm->machine_lock);
	return opened ? stream : -1;
}

int vm_connect(struct vm *vm, uint16_t port, struct err *err)
{
	return ask_guest(vm, RECORD_OPEN_CONNECTION, 0, port, err);
}

int vm_connect_if_served(struct vm *vm, uint32_t address, uint16_t port, struct err *err)
{
	return ask_guest(vm, RECORD_OPEN_IF_SERVED, address, port, err);
}

static void free_listener(struct guest_listener **place)
{
	struct guest_listener *listener = *place;

	*place = listener->next;
	close_fd(&listener->stream);
	free(listener);
}

bool vm_listen(struct vm *vm, uint16_t port, vm_accept_fn *accept, void *context, struct err *err)
{
	struct guest_listener *listener = xmalloc(sizeof(*listener));
	struct guest_listener **place = &vm->listeners;

	/* Listed first, since a connection may arrive right behind the answer. */
	*listener = (struct guest_listener){ NULL, port, -1, accept, context };
	monitor_enter(&vm->monitor);
	while (*place)
		place = &(*place)->next;
	*place = listener;
	monitor_leave(&vm->monitor);

	listener->stream = ask_guest(vm, RECORD_OPEN_LISTENER, 0, port, err);
	if (listener->stream >= 0 && read_answer(listener->stream, port, err))
		return true;

	monitor_enter(&vm->monitor);
	for (place = &vm->listeners; *place != listener;)
		place = &(*place)->next;
	free_listener(place);
	monitor_leave(&vm->monitor);
	return false;
}

void vm_accept(uint16_t guest_port, int socket, void *context)
{
	struct vm *vm = context;
	const struct guest_listener *listener;

	monitor_enter(&vm->monitor);
	for (listener = vm->listeners; listener && listener->port != guest_port;)
		listener = listener->next;
	if (listener)
		listener->accept(socket, listener->context);
	else
		close(socket);
	monitor_leave(&vm->monitor);
}

void vm_drop_listeners(struct vm *vm)
{
	monitor_enter(&vm->monitor);
	while (vm->listeners)
		free_listener(&vm->listeners);
	monitor_leave(&vm->monitor);
}
