// Package nearest finds what a user may have meant to type.
package nearest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Matches returns up to three choices that are like a word, the most alike first.
func Matches(word string, choices []string) []string {
	const most, longest = 3, 253
	word = strings.ToLower(word[:min(len(word), longest)])
	distance := map[string]int{}
	var near []string
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		d := levenshtein.ComputeDistance(word, lower)
		if _, seen := distance[choice]; !seen && (d <= max(min(2, len(word)/2), len(word)/3) || len(word) > 2 && strings.Contains(lower, word)) {
			distance[choice], near = d, append(near, choice)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distance[a]-distance[b], strings.Compare(a, b)) })
	return near[:min(len(near), most)]
}

// Hint returns the end of a sentence that offers the matches, or "" if there are none.
func Hint(word string, choices []string) string {
	if near := Matches(word, choices); len(near) > 0 {
		return ": did you mean " + strings.Join(near, " or ") + "?"
	}
	return ""
}
