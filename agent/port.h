#ifndef ESQ_AGENT_PORT_H
#define ESQ_AGENT_PORT_H

/* Opens a virtio-serial port by number, close-on-exec, once the kernel has found it. */
int port_open(unsigned number, int flags);

#endif
