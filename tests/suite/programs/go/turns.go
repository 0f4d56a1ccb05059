package loops

// Turns runs exactly two instructions for each turn.
func Turns(count int)
