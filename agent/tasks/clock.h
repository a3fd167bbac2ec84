/* The guest's source of time. */
#ifndef ESQ_AGENT_TASKS_CLOCK_H
#define ESQ_AGENT_TASKS_CLOCK_H

/* Has an x86 kernel keep time by ACPI's timer, whose rate is the same on every host. */
int steady_clock_task(int argc, char **argv);

#endif
