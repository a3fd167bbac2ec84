#ifndef ESQ_AGENT_TASKS_FREE_PAGES_H
#define ESQ_AGENT_TASKS_FREE_PAGES_H

/*
 * free-pages: reads lines "FIRST COUNT" of page frames, with COUNT a multiple of FREE_PAGES_GROUP.
 * Writes a bit for each frame, lowest first, which is set if the kernel had that page free.
 */
int free_pages_task(int argc, char **argv);

#endif
