package task

import "context"

// markLeftovers has what the task left in the checkout keep the task's secret label, and says so.
func (c *confinement) markLeftovers(ctx context.Context) {
	if left, err := c.tracker.Landed(ctx); err != nil {
		c.Say("%v", err)
	} else if left {
		c.Say("the task had a secret, so what it wrote passes that label to the next task that reads it; see \"git escrow labels\"")
	}
}
