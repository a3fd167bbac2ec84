/* Writes a file tree that the host sends (mux/unpack_stream.h). */
#ifndef ESQ_AGENT_TASKS_UNPACK_H
#define ESQ_AGENT_TASKS_UNPACK_H

/* Writes the tree on stdin into root, and makes dir there if the tree lacks it. dir may be NULL. */
void unpack_from_stdin(const char *root, char *dir);

/*
 * unpack WINDOW DISK ROOT [DIR]: the same for `esq image import`. The tree comes through the disk
 * WINDOW. ROOT is where DISK is mounted, and nothing else may be using it.
 */
int unpack_task(int argc, char **argv);

#endif
