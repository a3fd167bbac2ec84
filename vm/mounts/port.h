/* The thread that carries a file server's messages. */
#ifndef ESQ_VM_MOUNTS_PORT_H
#define ESQ_VM_MOUNTS_PORT_H

#include "util/thread.h"
#include "vm/mounts/mailbox.h"

/* The monitor guards the server and all fields. */
struct files_port {
	struct monitor monitor;
	struct fs *fs;
	int socket; /* -1 until started */
	int wake[2];
	pthread_t thread;
	struct buf in;
	struct mailbox mailbox;
	bool closed; /* the guest is gone, or broke the protocol */
	bool quiet; /* the server does nothing of its own accord */
};

/* Takes fs. */
void files_port_init(struct files_port *port, struct fs *fs);
bool files_port_start(struct files_port *port, int socket, struct err *err);
void files_port_release(struct files_port *port);

/* The rest is called inside the monitor. Sends what the caller has added to the server's output. */
void files_port_flush(struct files_port *port);

/* Flushes, then waits until the lane's orders so far are done or the relay stops making progress.
 */
bool files_port_await(struct files_port *port, enum files_lane lane, struct err *err);

#endif
