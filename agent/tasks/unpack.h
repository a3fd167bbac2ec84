/* Fills a new file system, for `esq image import`. */
#ifndef ESQ_AGENT_TASKS_UNPACK_H
#define ESQ_AGENT_TASKS_UNPACK_H

/*
 * unpack ROOT [DIR]: writes the tree on stdin (mux/unpack_stream.h) into ROOT, and makes DIR there
 * if the tree lacks it.
 */
int unpack_task(int argc, char **argv);

#endif
