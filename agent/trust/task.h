#ifndef ESQ_AGENT_TRUST_TASK_H
#define ESQ_AGENT_TRUST_TASK_H

/*
 * trust-ca PEM: puts the CA in the system's store and in the files of mux/guest_network.h, in the
 * place of an earlier one. An empty PEM only prepares them, which makes the next run quick.
 */
int trust_ca_task(int argc, char **argv);

#endif
