/* Fills a new file system, for `esq image import`. */
#ifndef ESQ_AGENT_TASKS_UNPACK_H
#define ESQ_AGENT_TASKS_UNPACK_H

/* unpack DIR: writes the tree on stdin (mux/unpack_stream.h), with DIR as its root. */
int unpack_task(int argc, char **argv);

#endif
