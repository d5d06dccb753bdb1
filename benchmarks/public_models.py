"""Public mixed models of 1,000 rows or more. Each formula reads the same in R and here."""

from typing import NamedTuple


class PublicModel(NamedTuple):
    """`source` is an R package and its data set."""

    source: str
    formula: str
    family: str = "gaussian"


_GAUSSIAN = {
    "mlmRev::bdf": "langPOST ~ langPRET + IQ.verb + ses + sex + (IQ.verb | schoolNR)",
    "mlmRev::Exam": "normexam ~ standLRT * sex + schgend + (standLRT | school)",
    "mlmRev::Gcsemv": "written ~ course + gender + (course | school)",
    "mlmRev::Hsb82": "mAch ~ meanses * cses + sector * cses + (cses | school)",
    "mlmRev::ScotsSec": "attain ~ verbal * sex + social + (1 | primary) + (1 | second)",
    "mlmRev::egsingle": "math ~ year * size + female + (year | childid) + (year | schoolid)",
    "nlme::Milk": "protein ~ Diet + Time + (Time | Cow)",
    "plm::Wages": "lwage ~ exp + wks + ed + union + (1 | ed:sex)",
    "plm::Males": "wage ~ exper + school + union + married + (exper | nr)",
    "plm::LaborSupply": "lnhr ~ lnwg + kids + age + (1 | id) + (1 | year)",
    "plm::Cigar": "log(sales) ~ log(price) + log(ndi) + (1 | state) + (1 | year)",
    "wooldridge::airfare": "lfare ~ concen + ldist + factor(year) + (1 | id)",
    "sampleSelection::nlswork": "ln_wage ~ grade + age + ttl_exp + tenure + (1 | idcode)",
    "robustbase::NOxEmissions": "LNOx ~ LNOxEm + sqrtWS + (LNOxEm | julday)",
    "MASS::nlschools": "lang ~ IQ + SES + COMB + (1 | class)",
}
_BERNOULLI = {
    "mlmRev::Contraception": '(use == "Y") ~ age + I(age^2) + urban + livch + (urban | district)',
    "mlmRev::guImmun": '(immun == "Y") ~ kid2p + mom25p + momEd + rural + (1 | comm / mom)',
    "mlmRev::guPrenat": '(prenat == "Modern") ~ indig + momEd + ssDist + (1 | cluster / mom)',
    "geepack::muscatine": "numobese ~ gender + I(age - 12) + I((age - 12)^2) + (1 | id)",
    "geepack::ohio": "resp ~ age * smoke + (1 | id)",
    "carData::KosteckiDillon": '(headache == "yes") ~ medication + I(time / 30) + (1 | id)',
    "carData::Arrests": '(released == "Yes") ~ colour + employed + citizen + checks + (1 | year)',
    "wooldridge::wagepan": "union ~ educ + black + married + exper + (1 | nr)",
    "AER::ResumeNames": '(call == "yes") ~ ethnicity + quality + experience + (1 | name)',
    "COUNT::medpar": "died ~ hmo + white + age80 + factor(type) + (1 | provnum)",
}
_BATTING = "cbind(h, ab - h) ~ I(year / 50 - 39) + (1 | id) + (1 | team)"
MODELS = [
    *(PublicModel(*own) for own in _GAUSSIAN.items()),
    *(PublicModel(*own, "bernoulli") for own in _BERNOULLI.items()),
    PublicModel("plyr::baseball", _BATTING, "binomial"),
    PublicModel("plyr::baseball", _BATTING, "beta_binomial"),
    PublicModel(
        "ggplot2::txhousing", "median ~ I(year - 2008) + (1 | city) + (1 | month)", "lognormal"
    ),
    PublicModel("Ecdat::PatentsRD", "patent ~ I(rdexp - 5) + (1 | fi)", "hurdle_poisson"),
    PublicModel(
        "sandwich::InstInnovation",
        "cites ~ log(sales) + sp500 + (1 | company)",
        "hurdle_negative_binomial",
    ),
    PublicModel("Ecdat::MedExp", "med ~ health + physlim + linc + (1 | educdec)", "hurdle_gamma"),
    PublicModel(
        "wooldridge::mathpnl",
        "I(math4 / 10) ~ I(lunch / 10) + factor(year) + (1 | distid)",
        "skew_normal",
    ),
    PublicModel("COUNT::azpro", "los ~ procedure + sex + admit + (1 | hospital)", "poisson"),
    PublicModel("AER::NMES1988", "visits ~ health + chronic + school + (1 | region)", "poisson"),
    PublicModel("Ecdat::PatentsHGH", "logr ~ factor(year) + logk + (1 | obsno)"),
    PublicModel(
        "wooldridge::countymurders",
        "murders ~ percblack + offset(lpopul) + (1 | countyid) + (1 | year)",
        "poisson",
    ),
    PublicModel(
        "COUNT::medpar", "los ~ hmo + white + factor(type) + (1 | provnum)", "negative_binomial"
    ),
    PublicModel(
        "COUNT::rwm5yr", "hospvis ~ female + outwork + I(age / 10) + (1 | id)", "negative_binomial"
    ),
    PublicModel(
        "COUNT::rwm5yr",
        "docvis ~ female + outwork + I(age / 10) + (1 | id)",
        "zero_inflated_poisson",
    ),
    PublicModel(
        "sampleSelection::RandHIE",
        "mdvis ~ logc + disea + female + (1 | site)",
        "zero_inflated_negative_binomial",
    ),
    PublicModel(
        "plm::RiceFarms", "goutput ~ log(size) + log(seed) + log(totlabor) + (1 | id)", "gamma"
    ),
    PublicModel("plm::EmplUK", "emp ~ log(wage) + log(capital) + (1 | firm)", "gamma"),
    PublicModel(
        "wooldridge::airfare", "I(0.99 * concen) ~ ldist + factor(year) + (1 | id)", "beta"
    ),
    PublicModel("plm::Snmesp", "n ~ w + k + (1 | firm)", "student_t"),
    PublicModel("ordinal::soup", "SURENESS ~ PROD + DAY + (1 | RESP) + (1 | RESP:PROD)", "ordinal"),
    PublicModel(
        "mlmRev::Socatt", "numpos ~ factor(year) + religion + (1 | district / respond)", "ordinal"
    ),
    PublicModel("carData::GSSvocab", "vocab ~ gender + educ + ageGroup + (1 | year)", "ordinal"),
]

# Never used in tuning. One that is must move to the list above, and give its place to another.
FRESH = [
    PublicModel("nlme::Spruce", "logSize ~ log(days) + (1 | plot / Tree)"),
    PublicModel(
        "gapminder::gapminder",
        "lifeExp ~ log(gdpPercap) + I(year / 10 - 198) + (I(year / 10 - 198) | country)",
    ),
    PublicModel("Ecdat::Star", "tmathssk ~ classk + sex + freelunk + (classk | schidkn)"),
    PublicModel("boot::amis", "speed ~ factor(period) * factor(warning) + (1 | pair / warning)"),
    PublicModel(
        "dslabs::polls_us_election_2016",
        "rawpoll_clinton ~ population + (1 | state) + (1 | pollster)",
    ),
    PublicModel("wooldridge::benefits", "lavgsal ~ bs + lstaff + lenroll + (1 | distid)"),
    PublicModel("causaldata::thornton_hiv", "got ~ tinc + distvct + (1 | villnum)", "bernoulli"),
    PublicModel(
        "stevedata::TV16",
        "votetrump ~ female + collegeed + racef + (collegeed | state)",
        "bernoulli",
    ),
    PublicModel(
        "DAAG::nassCDS", '(dead == "dead") ~ airbag + seatbelt + dvcat + (1 | yearVeh)', "bernoulli"
    ),
    PublicModel(
        "vcd::Bundesliga",
        "HomeGoals ~ I(Year / 10 - 199) + (1 | HomeTeam) + (1 | AwayTeam)",
        "poisson",
    ),
    PublicModel(
        "dslabs::us_contagious_diseases",
        "count ~ disease + offset(log(population)) + (1 | state) + (1 | year)",
        "negative_binomial",
    ),
    PublicModel("ratdat::complete_old", "weight ~ sex + (1 | species_id) + (1 | plot_id)", "gamma"),
    PublicModel(
        "pscl::presidentialElections", "I(demVote / 100) ~ south + (1 | state) + (1 | year)", "beta"
    ),
    PublicModel("AER::Guns", "log(murder) ~ law + log(income) + (1 | state)", "student_t"),
    PublicModel("DAAG::science", "like ~ sex + PrivPub + (1 | school / class)", "ordinal"),
]
